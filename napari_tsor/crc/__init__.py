"""Colorectal prognosis: from a table of image features to a patient's risk."""
