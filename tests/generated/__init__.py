"""Every public function on generated tables, against the oracles and the invariants."""
