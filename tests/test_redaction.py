"""Labelled secrets are removed from screen text, and ordinary lines are not."""

import pytest

from screenasr.terms import redaction
from screenasr.text.text_line import split_lines


def redact_text(text):
    return "\n".join(line.text for line in redaction.redact_secrets(split_lines(text)))


@pytest.mark.parametrize(
    "text",
    [
        "<password>marigold</password>",
        '<wsse:Password Type="text">marigold</wsse:Password>',
        "<apiKey>\n  marigold\n</apiKey>",
        "<key>Password</key>\n<string>marigold tungsten</string>",
        '<add key="ApiToken" value="marigold"/>',
        '<input type="password" id="login" value="marigold">',
        'const tokenValue = "marigold";',
        'let dbPass = "marigold"',
        'val stripeKey = "marigold"',
        'var secretString string = "marigold"',
        "PASSWORD2=marigold",
        'token <- "marigold"',
        "define('DB_PASSWORD', 'marigold');",
        "CREATE ROLE app PASSWORD 'marigold';",
        "- name: DB_PASSWORD\n  value: marigold",
        "ENV API_TOKEN marigold",
        "requirepass marigold",
        "Wi-Fi key: marigold tungsten",
        "WiFi key\nmarigold",
        "The network key is marigold",
        "psk=marigold",
        "Recovery code: marigold",
        "Password (admin): marigold",
        "Password (admin)\nmarigold",
        "Token [staging] = marigold",
        "Token for staging: marigold",
        "**Password**: marigold",
        "Password – marigold",
        "密码：marigold",
        "KEY=marigold",
        "KEY=marigold ./deploy --all",
        "Key: marigold",
        '{"key": "marigold", "id": 3}',
        "machine example.com login ada password marigold",
        "machine example.com\n  login ada\n  password marigold",
    ],
)
def test_a_labelled_secret_is_removed(text):
    assert "marigold" not in redact_text(text)


@pytest.mark.parametrize(
    "text",
    [
        "Key idea: Traefik routes by label",
        "Key takeaways: Traefik",
        "Primary key: customer_id",
        "Password managers such as Bitwarden",
        "Password Managers",
        "Token embeddings: Word2Vec",
        "tokenizer = AutoTokenizer.from_pretrained(name)",
        "names = sorted(users, key=itemgetter(0))",
        "<Row key={row.id} />",
        "Monkey: Capuchin",
        "Secretary: Angourakis",
        "Author: Angourakis",
        "Bypass: Traefik",
        "Public key cryptography with Curve25519",
    ],
)
def test_an_ordinary_line_is_kept(text):
    assert redact_text(text) == text


def test_comparisons_are_linear_in_the_line_count(monkeypatch):
    comparisons, is_label_value = [], redaction._is_label_value

    def record_comparison(*arguments):
        comparisons.append(None)
        return is_label_value(*arguments)

    monkeypatch.setattr(redaction, "_is_label_value", record_comparison)
    text = "\n".join(f"test {index} PASS" for index in range(3300))
    assert redact_text(text) == text
    assert len(comparisons) <= 4 * 3300
