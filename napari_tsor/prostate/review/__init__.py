"""A worklist of cases, and what the pathologist decided about each slide."""
