import io
import zipfile

import pytest

from pictures import make_pdf, make_pptx
from screenasr import read_terms
from screenasr.errors import TermsError


@pytest.mark.parametrize(("make_deck", "suffix"), [(make_pdf, "PDF"), (make_pptx, "PPTX")])
def test_a_deck_yields_its_rare_words_and_no_secret(make_deck, suffix, tmp_path):
    path = tmp_path / f"deck.{suffix}"
    path.write_bytes(
        make_deck("Our new stack", "Traefik at the edge", "password: Xylofrob", "We tune with Optuna")
    )
    assert {term.text for term in read_terms(path)} == {"Traefik", "Optuna", "stack"}
    path.write_bytes(b"not a deck")
    with pytest.raises(TermsError, match="cannot read"):
        read_terms(path)


def test_a_deck_that_is_a_zip_bomb_is_rejected(tmp_path):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as deck:
        deck.writestr("ppt/slides/slide1.xml", bytes(101_000_000))
    (tmp_path / "deck.pptx").write_bytes(data.getvalue())
    with pytest.raises(TermsError, match="unpacks"):
        read_terms(tmp_path / "deck.pptx")
