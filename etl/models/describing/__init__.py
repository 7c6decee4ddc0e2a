"""Result tables as sentences, short tables and plots: what more than one model says."""
