"""Head correction, resampling, masking and validation of measured EMA."""
