"""Results to and from files, in the format that `docs/saving.md` describes."""
