"""Many groups in one call: labels to codes, rows to groups, and one result for them all."""
