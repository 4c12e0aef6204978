"""What a file and its sidecars say of it, and writing XMP."""
