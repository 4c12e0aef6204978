"""Describes a picture in several sentences, with a vision-language model that is not taken at its word."""
