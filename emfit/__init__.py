"""EM for records with holes in them: arrays in, frozen results out."""

__version__ = "0.1.0"
