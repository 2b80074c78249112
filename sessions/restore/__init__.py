"""Plans and writes the file restores of a rewind."""
