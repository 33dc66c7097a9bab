"""A sum of terms, each on its own columns of x."""

from __future__ import annotations

from typing import Any

from fastnp._regression.terms.expansion import Basis, TermBasis


class Additive(Basis):
    """A sum of terms, given by column name or by position.

    By name, other columns of x are ignored. A tuple of bases gives several terms of one column.
    The intercept comes first in ``coef``, then each term's coefficients without its first, for
    which the intercept stands. ``penalty`` and ``shape`` may be dicts or lists by term.

    Examples
    --------
    >>> import fastnp as fnp
    >>> fnp.Additive(fnp.BSpline(10), fnp.Linear())
    Additive(BSpline(size=10), Linear())
    >>> fnp.Additive(age=fnp.BSpline(), ward=fnp.Categorical())
    Additive(age=BSpline(), ward=Categorical())
    """

    bases: tuple[TermBasis, ...]
    columns: tuple[tuple[Any, ...], ...]  # for each term, all by name or all by position

    def __init__(self, /, *bases: Any, **named: Any) -> None:
        terms: list[tuple[Any, tuple[Any, ...]]] = []
        position = 0
        for name, given in [*((None, basis) for basis in bases), *named.items()]:
            group = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not group or not all(isinstance(basis, TermBasis) for basis in group):
                raise _refusal(given)
            for basis in group:
                if name is not None and basis.width > 1:
                    raise TypeError(f"a Tensor names its own columns; pass it without '{name}='")
                places = tuple(range(position, position + basis.width))
                terms.append((basis, basis.names or (places if name is None else (name,))))
            position += group[0].width
        if not terms:
            raise _refusal(bases)
        if len({type(column) for _, columns in terms for column in columns}) > 1:
            raise TypeError("Additive takes its terms all by name or all by position")
        self._set(**dict(zip(("bases", "columns"), zip(*terms, strict=True), strict=True)))

    @classmethod
    def of(cls, bases: Any, columns: Any) -> Additive:
        """The sum of these bases on these columns."""
        additive = cls.__new__(cls)
        additive._set(bases=tuple(bases), columns=tuple(columns))
        return additive

    def __repr__(self) -> str:
        groups: dict[tuple[Any, ...], list[TermBasis]] = {}
        for basis, columns in zip(self.bases, self.columns, strict=True):
            groups.setdefault(columns, []).append(basis)
        arguments = []
        for columns, group in groups.items():
            keyword = f"{columns[0]}=" if self.names and len(columns) == 1 else ""
            arguments.append(keyword + repr(tuple(group) if group[1:] else group[0]))
        return f"Additive({', '.join(arguments)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is Additive and vars(self) == vars(other)

    __hash__ = Basis.__hash__

    @property
    def names(self) -> tuple[str, ...] | None:
        distinct = tuple(dict.fromkeys(column for columns in self.columns for column in columns))
        return distinct if isinstance(distinct[0], str) else None

    @property
    def positions(self) -> list[tuple[int, ...]]:
        """Each term's columns, among those that `names` selects."""
        if (names := self.names) is None:
            return list(self.columns)
        return [tuple(map(names.index, columns)) for columns in self.columns]

    @property
    def factors(self) -> tuple[int, ...]:
        """A column that another term takes as numbers is read as numbers."""
        factors: set[int] = set()
        others: set[int] = set()
        for basis, columns in zip(self.bases, self.positions, strict=True):
            for index, column in enumerate(columns):
                (factors if index in basis.factors else others).add(column)
        return tuple(sorted(factors - others))


def _refusal(given: Any) -> TypeError:
    return TypeError(
        "Additive takes one basis for each column, as in Additive(BSpline(), Linear()) or "
        f"Additive(age=BSpline()); got {given!r}"
    )
