"""The place for colorectal prognosis. It is empty: this release grades prostate only."""
