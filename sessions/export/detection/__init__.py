"""Rules that locate likely secrets in text. Pure: no Django, files or network.

Matching is linear in the length of the text. Every rule starts at a literal or at a word, and
either inspects a bounded number of characters or consumes the characters that it inspects.
"""
