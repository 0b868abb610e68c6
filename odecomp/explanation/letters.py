"""The derivation's own letters, kept apart from the model's names."""

from odecomp.explanation.formulas import Writer
from odecomp.explanation.notation import Text

#: States and equations count from 0 here and from 1 on the page. A letter is a running index.
Index = int | str


class Letters:
    """Vectors and matrices are bold. In plain text, only those that the model also uses are."""

    def __init__(self, write: Writer) -> None:
        self.write, self.notation = write, write.notation
        self._adhesion = self.free("γωκρηζ", "adhesion")

    def free(self, candidates: str, otherwise: str) -> str:
        return next((c for c in candidates if not self.write.is_taken(c)), otherwise)

    def array(self, letter: str, *indices: Index, above: str = "") -> str:
        is_plain = isinstance(self.notation, Text) and not self.write.is_taken(letter)
        base = letter if is_plain else self.notation.bold(letter)
        return self.notation.scripts(base, self._indices(indices), above)

    def scalar(self, word: str, *indices: Index) -> str:
        n = self.notation
        is_taken = len(word) == 1 and self.write.is_taken(word)
        return n.scripts(n.bold(word) if is_taken else n.word(word), self._indices(indices))

    def adhesion(self, index: Index) -> str:
        return self.scalar(self._adhesion, index)

    def transposed(self, formula: str) -> str:
        return self.notation.scripts(formula, above=self.notation.sign("T"))

    def basis(self, derivative: str) -> str:
        """B(t) for "0", and its slope for "1"."""
        B = self.array("B")
        return self.write.of_time(self.notation.prime(B) if derivative == "1" else B)

    def gram(self, derivatives: str) -> str:
        """P10 for "10", and the vector p1 for "1"."""
        return self.array("P" if len(derivatives) == 2 else "p", above=derivatives)

    def integral(self, *factors: str) -> str:
        n = self.notation
        return n.product(n.sign("∫"), *factors, n.word("d") + n.word("t"))

    def sum_over(self, index: str, *factors: str) -> str:
        n = self.notation
        return n.product(n.scripts(n.sign("Σ"), index), *factors)

    def _indices(self, indices: tuple[Index, ...]) -> str:
        labels = [index if isinstance(index, str) else str(index + 1) for index in indices]
        is_crowded = len(self.write.model.states) > 9 and not "".join(labels).isalpha()
        return ("," if is_crowded else "").join(labels)
