"""The kernel for a multinomial seen through a coarsening, shared by crosstab and diary."""
