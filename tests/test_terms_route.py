"""POST /v1/terms."""

import httpx
import pytest

from pictures import make_pdf, make_pptx
from serving import TOKEN, run_token_server, to_http_url


def post_terms(server, filename, content, **headers):
    url = f"{to_http_url(server.url)}/v1/terms"
    return httpx.post(url, files={"file": (filename, content)}, headers=headers, timeout=60)


def test_a_terms_file_is_returned_with_its_weights_and_spoken_forms(fake_server):
    response = post_terms(
        fake_server, "terms.csv", "term,weight,spoken\nKubernetes,2.5,k eights\nZoë,,\n".encode()
    )
    assert response.json() == {
        "terms": [
            {"text": "Kubernetes", "weight": 2.5, "spoken": ["k eights"]},
            {"text": "Zoë", "weight": 1, "spoken": []},
        ]
    }


@pytest.mark.parametrize(("filename", "make_deck"), [("deck.pdf", make_pdf), ("deck.PPTX", make_pptx)])
def test_the_extension_selects_the_format(fake_server, filename, make_deck):
    response = post_terms(fake_server, filename, make_deck("Routing", "Traefik", "Optuna"))
    assert {"Traefik", "Optuna"} <= {term["text"] for term in response.json()["terms"]}


@pytest.mark.parametrize("filename", ["deck.pdf", "deck.pptx", "terms.xlsx", "terms.docx"])
def test_an_unreadable_file_is_rejected_by_name(fake_server, filename):
    response = post_terms(fake_server, filename, b"not a document")
    assert response.status_code == 400
    assert filename in response.json()["error"]["message"]


def test_the_route_needs_the_token_and_is_size_limited(fake_captioner):
    with run_token_server(fake_captioner, max_upload_mb=1) as server:
        assert post_terms(server, "terms.txt", b"Traefik").status_code == 401
        statuses = [
            post_terms(server, "terms.txt", content, Authorization=f"Bearer {TOKEN}").status_code
            for content in (b"Traefik", b"Traefik\n" * 125_001)
        ]
    assert statuses == [200, 413]
