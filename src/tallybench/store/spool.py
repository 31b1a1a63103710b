"""Finished searches wait on disk, so that memory does not grow with the run."""

import os
import pickle
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from tallybench.types import Search


class Spool:
    def __init__(self, scratch: BinaryIO):
        self._scratch = scratch
        self._places: dict[str, dict[tuple[str, int], int]] = {}

    def add(self, search: Search) -> None:
        place = self._scratch.seek(0, os.SEEK_END)
        pickle.dump(search, self._scratch)
        self._places.setdefault(search.question, {})[search.arm, search.repeat] = place

    def by_question(self, questions: Iterable[str], arms: list[str]) -> Iterator[list[Search]]:
        """In the given order, whatever order they finished in."""
        for question in questions:
            places = self._places[question]
            order = sorted(places, key=lambda entry: (arms.index(entry[0]), entry[1]))
            yield [self._read(places[entry]) for entry in order]

    def _read(self, place: int) -> Search:
        self._scratch.seek(place)
        search: Search = pickle.load(self._scratch)
        return search
