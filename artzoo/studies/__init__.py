"""`artzoo study`: replicate the experiments of the two papers on any corpus."""
