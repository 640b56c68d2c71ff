"""The hexcast program, packaged for pip."""
