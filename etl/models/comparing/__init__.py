"""What any model of counts can say across its groups: `overall`, `compare` and `totals`."""
