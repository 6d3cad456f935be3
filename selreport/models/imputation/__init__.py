"""Multiple imputation: values for the gaps, drawn with the outcome in view."""
