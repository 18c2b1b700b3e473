"""Constants, errors, file access and numerics that every other package may import."""
