"""Rebuilds the scene vocabulary that the package ships, and its embeddings.

    python tools/build_vocabulary.py [/usr/share/wordnet]

Concepts are selected from WordNet solely by the rules below. Run it again after changing a
built-in pack's `shows` line; only the changed groups of texts are re-embedded.
"""

import argparse
import re
import shutil
from pathlib import Path

from screenasr.text.lexicon import get_lexicon
from wordnet import read_wordnet

# WordNet's lexicographer file numbers.
# Animals, artifacts, the body, food, places, natural objects, phenomena, plants, shapes and substances.
OBJECT_FILES = {5, 6, 8, 13, 15, 17, 19, 20, 25, 27}
ACT_FILE, PERSON_FILE, LOCATION_FILE = 4, 18, 15
TAXON_FILES = {5, 20}  # Animals and plants, whose lemmas include Latin names.
# Verbs of the body, competition, consumption, contact, creation, motion and weather.
ACTION_VERB_FILES = {29, 33, 34, 35, 36, 38, 43}
VISIBLE_ACT_HYPERNYMS = {
    "diversion",
    "game",
    "locomotion",
    "creation",
    "cooking",
    "ceremony",
    "exercise",
    "care",
}
# People are named by occupation, never by appearance.
OCCUPATION_HYPERNYMS = {
    "skilled worker",
    "athlete",
    "performer",
    "artist",
    "health professional",
    "defender",
    "laborer",
}
EXCLUDED_HYPERNYMS = {
    "chemical element",
    "organic compound",
    "drug",
    "microorganism",
    "taxonomic group",
    "reproductive organ",
}
OFFENSIVE_USAGES = {"disparagement", "ethnic slur", "obscenity", "slang"}
OFFENSIVE_GLOSS = re.compile(
    r"offensive|obscene|vulgar|derogatory|disparaging|sexual|genital|excrement|buttocks"
)
MIN_WORD_ZIPF = 1.6
MIN_PHRASE_ZIPF = 2.2  # Applies to the phrase's rarest word.
MIN_LOCATION_ZIPF = 3.0
MIN_VERB_ZIPF = 2.8
MIN_VERB_FORM_ZIPF = 2.5
MAX_LATIN_EPITHET_ZIPF = 3
MAX_RELATED_ZIPF = 4.2
MAX_RELATED_WORDS = 25

get_zipf = get_lexicon("en").get_zipf


def is_offensive(synset):
    usages = {usage.lemmas[0] for usage in synset.links[";u"]}
    return bool(usages & OFFENSIVE_USAGES or OFFENSIVE_GLOSS.search(synset.gloss))


def filter_lemmas(synset, blocklist):
    def is_usable(lemma):
        words = re.split("[ -]", lemma)
        is_latin = (
            synset.lexicographer_file in TAXON_FILES
            and len(words) > 1
            and lemma[0].isupper()
            and get_zipf(words[-1]) < MAX_LATIN_EPITHET_ZIPF
        )
        min_zipf = (
            MIN_LOCATION_ZIPF
            if synset.lexicographer_file == LOCATION_FILE
            else MIN_WORD_ZIPF
            if len(words) == 1
            else MIN_PHRASE_ZIPF
        )
        is_plain = re.fullmatch(r"[A-Za-z][A-Za-z' -]+", lemma) and len(words) <= 3
        return (
            is_plain
            and not is_latin
            and min(map(get_zipf, words)) >= min_zipf
            and blocklist.isdisjoint(map(str.lower, words))
        )

    return [lemma for lemma in synset.lemmas if is_usable(lemma)]


def is_depictable(synset):
    if (
        is_offensive(synset)
        or not synset.parents
        or not EXCLUDED_HYPERNYMS.isdisjoint(ancestors := synset.get_ancestor_lemmas())
    ):
        return False
    if synset.lexicographer_file == PERSON_FILE:
        return not synset.links["@i"] and not OCCUPATION_HYPERNYMS.isdisjoint(ancestors)
    return synset.lexicographer_file in OBJECT_FILES or (
        synset.lexicographer_file == ACT_FILE and not VISIBLE_ACT_HYPERNYMS.isdisjoint(ancestors)
    )


def get_participle(verb):
    """Returns the most frequent spelling of the present participle."""
    return max(
        (verb + "ing", verb[:-1] + "ing" if verb.endswith("e") else verb + verb[-1] + "ing"), key=get_zipf
    )


def get_related_words(synset, blocklist):
    """Returns meronyms, topic-domain words, holonyms, hypernyms and hyponyms."""
    sources = [synset, *synset.parents]
    linked = [other for source in sources for symbol in ("%p", "%s", "-c") for other in source.links[symbol]]
    linked += [*synset.parents, *synset.links["#p"], *synset.links[";c"], *synset.links["~"]]
    words = [
        word for other in linked if not is_offensive(other) for word in filter_lemmas(other, blocklist)[:2]
    ]
    return [word for word in dict.fromkeys(words) if " " not in word and get_zipf(word) < MAX_RELATED_ZIPF][
        :MAX_RELATED_WORDS
    ]


def format_prompt(names, parent):
    return f"{', '.join(names[:3])} ({parent})"


def build_concept_rows(directory):
    """Returns rows of a prompt, names and related words."""
    synsets = read_wordnet(directory)
    offensive_words = {word for synset in synsets if is_offensive(synset) for word in synset.lemmas}
    # A word is blocked in all senses if at least a third of them are offensive.
    senses = {}
    for synset in synsets:
        for word in offensive_words.intersection(synset.lemmas):
            senses.setdefault(word, []).append(is_offensive(synset))
    blocklist = {
        word for word, offensive_flags in senses.items() if sum(offensive_flags) >= len(offensive_flags) / 3
    }
    blocklist |= set(Path(__file__).with_name("blocklist.txt").read_text().split("\n", 1)[1].split())
    rows = {}
    for synset in synsets:
        if not (names := filter_lemmas(synset, blocklist)):
            continue
        if is_depictable(synset):
            text = format_prompt(names, synset.parents[0].lemmas[0])
            rows.setdefault(text, (names, get_related_words(synset, blocklist)))
        elif (
            synset.lexicographer_file in ACTION_VERB_FILES
            and (verb := names[0]).isalpha()
            and not is_offensive(synset)
        ):
            forms = [
                verb,
                get_participle(verb),
                max(verb + "ed", verb + "d", verb + verb[-1] + "ed", key=get_zipf),
            ]
            if get_zipf(forms[1]) >= MIN_VERB_ZIPF:
                rows.setdefault(
                    format_prompt(forms[1:2], "action"),
                    ([form for form in forms if get_zipf(form) >= MIN_VERB_FORM_ZIPF], []),
                )
    return [(text, ",".join(names), ",".join(related_words)) for text, (names, related_words) in rows.items()]


def main():
    from screenasr.nn.device import resolve_device_config
    from screenasr.vision.scene import concepts, embeddings, packs
    from screenasr.vision.scene.siglip import Siglip

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wordnet", type=Path, nargs="?", default=Path("/usr/share/wordnet"))
    rows = build_concept_rows(parser.parse_args().wordnet)
    concepts.CONCEPTS_PATH.write_text("".join("\t".join(row) + "\n" for row in rows))
    model, current_paths = Siglip(resolve_device_config("auto", "auto")), []
    for texts in (
        [row[0] for row in rows],
        concepts.NEGATIVE_PROMPTS,
        packs.list_descriptions(packs.load_builtin_packs()),
    ):
        embeddings.load_embeddings(model, texts)
        stored_path = embeddings.get_embedding_path(model, texts)
        current_paths.append(embeddings.DATA_DIRECTORY / stored_path.name)
        if stored_path != current_paths[-1]:
            shutil.move(stored_path, current_paths[-1])
    for stale_path in set(embeddings.DATA_DIRECTORY.glob("*.npz")) - set(current_paths):
        stale_path.unlink()
    print(f"{len(rows):,} concepts, {sum(path.stat().st_size for path in current_paths) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
