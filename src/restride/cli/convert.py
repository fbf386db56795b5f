"""Convert a .npy file."""
