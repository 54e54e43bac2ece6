"""Reads WordNet 3.0's database files, as Debian's wordnet-base installs them."""

import re
from collections import defaultdict
from dataclasses import dataclass, field


@dataclass(eq=False)
class Synset:
    lexicographer_file: int  # The file number, as listed in lexnames(5).
    lemmas: list[str]
    gloss: str
    links: dict[str, list[Synset]] = field(default_factory=lambda: defaultdict(list))

    @property
    def parents(self):
        return self.links["@"] + self.links["@i"]

    def get_ancestor_lemmas(self):
        return {self.lemmas[0]}.union(*(parent.get_ancestor_lemmas() for parent in self.parents))


def read_wordnet(directory):
    synsets, links = {}, []
    for name, part_of_speech in (("noun", "n"), ("verb", "v")):
        for line in (directory / f"data.{name}").read_text().splitlines():
            if line.startswith(" "):  # The licence header.
                continue
            entry, _, gloss = line.partition(" | ")
            offset, lexicographer_file, _, lemma_count, *fields = entry.split()
            lemma_field_count = 2 * int(lemma_count, 16)
            lemmas = [re.sub("_", " ", lemma) for lemma in fields[:lemma_field_count:2]]
            synset = synsets[offset, part_of_speech] = Synset(int(lexicographer_file), lemmas, gloss.strip())
            pointers = fields[lemma_field_count + 1 :][: 4 * int(fields[lemma_field_count])]
            links += [(synset, *pointers[start : start + 3]) for start in range(0, len(pointers), 4)]
    for synset, symbol, offset, part_of_speech in links:
        if (offset, part_of_speech) in synsets:
            synset.links[symbol].append(synsets[offset, part_of_speech])
    return list(synsets.values())
