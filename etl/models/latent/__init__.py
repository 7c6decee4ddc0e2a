"""The latent analysis: a hidden fact, from several reports of it."""
