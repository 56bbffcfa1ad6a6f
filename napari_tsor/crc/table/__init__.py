"""From a spreadsheet to a cohort of patients."""
