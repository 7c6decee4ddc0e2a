"""What any model of counts can say across its groups: `compare` and `totals`."""
