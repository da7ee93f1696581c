import random

import pytest

from runfold.events.secrets import without_secrets

CLEANED = [
    ("postgres://app:secret@db:5432", "postgres://db:5432"),
    ("jdbc:mysql://app:se@cr#t@db/shop?x=a@b", "jdbc:mysql://db/shop?x=a@b"),
    ("sqlserver://me@corp:secret@db", "sqlserver://db"),
    ("redis://:secret@cache", "redis://cache"),
    ("s3a://KEY:se/cr+et@bucket/path", "s3a://bucket/path"),
    ("postgres://app:two words@db", "postgres://db"),
    ("postgres://app:a://b@db", "postgres://db"),
    ("https://ghp_abc@git.example/a@v2", "https://git.example/a@v2"),
    ("http://a:80 and pg://u:p@b failed: ask me@example.com", "http://a:80 and pg://b failed: ask me@example.com"),
    ("jdbc:oracle:thin:scott/tiger@//db:1521/shop", "jdbc:oracle:thin:@//db:1521/shop"),
    ('jdbc:oracle:thin:scott/"ti ger"@db:1521:shop', "jdbc:oracle:thin:@db:1521:shop"),
    ("jdbc:oracle:oci:scott/t@g/er@shop", "jdbc:oracle:oci:@shop"),
    ("oracle://scott/tiger@db:1521", "oracle://db:1521"),
    ("sqlplus -S scott/tiger@shop @load.sql failed", "sqlplus -S @shop @load.sql failed"),
    ("ORA-01017 for 'scott/tiger@db:1521/shop'", "ORA-01017 for '@db:1521/shop'"),
    ("no listener for scott/tiger@db:1521", "no listener for @db:1521"),
    ("cannot reach app:secret@db:5432/shop", "cannot reach @db:5432/shop"),
    ("dial app:secret@tcp(db:3306)/shop", "dial @tcp(db:3306)/shop"),
    (
        "jdbc:postgresql://db/shop?user=a&PassWord=b;c&ssl=true",
        "jdbc:postgresql://db/shop?user=a&PassWord=***&ssl=true",
    ),
    ("sqlserver://db;password={a;b}}c};user=d", "sqlserver://db;password=***;user=d"),
    ("sqlserver://db;password=two words;user=d", "sqlserver://db;password=***;user=d"),
    ("sqlserver://db:1433;user=a;password=p@ss", "sqlserver://db:1433;user=a;password=***"),
    ("AccountName=a;AccountKey=b/c+d==;Suffix=e", "AccountName=a;AccountKey=***;Suffix=e"),
    (
        "GET 'https://s3/a?X-Amz-Credential=b%2F&X-Amz-Signature=c' and https://blob/d?sv=1&sig=e gave 403",
        "GET 'https://s3/a?X-Amz-Credential=***&X-Amz-Signature=***' and https://blob/d?sv=1&sig=*** gave 403",
    ),
    ("host=db password=abc dbname=shop", "host=db password=*** dbname=shop"),
    ("host=db password='a \\' b' dbname=shop", "host=db password='***' dbname=shop"),
    ("--conf fs.s3a.secret.key=abc --name x", "--conf fs.s3a.secret.key=*** --name x"),
    ('{"user": "a", "password": "b"}', '{"user": "a", "password": "***"}'),
    ("{'Authorization': 'Bearer a.b-c'}", "{'Authorization': 'Bearer ***'}"),
    ("ALTER USER a PASSWORD 'b'", "ALTER USER a PASSWORD '***'"),
    ("COPY INTO t CREDENTIALS = (AWS_SECRET_KEY = 'a')", "COPY INTO t CREDENTIALS = (AWS_SECRET_KEY = '***')"),
    (
        "COPY t CREDENTIALS 'aws_access_key_id=a;aws_secret_access_key=b';",
        "COPY t CREDENTIALS 'aws_access_key_id=***;aws_secret_access_key=***';",
    ),
]
INNOCENT = [
    "abfss://box@account.example",
    "abfss://box@account.example:443/a@b",
    "hdfs://host:9820/users/a@b",
    "http://[::1]:8080/a@b",
    "team:me@example.com",
    "s3://bucket/dir/file@v2",
    "cannot pull app:v2@sha256:0123",
    "jdbc:oracle:thin:@db:1521:shop",
    "uses actions/checkout@v4",
    "oracle://db:1521/shop.orders@link",
    "http://api: refused, ask me@example.com",
    "http://api is down: ask me@example.com",
    "kafka://a:9092,b:9092 belongs to me@example.com",
    '{"url":"http://api:80","owner":"me@example.com"}',
    "https://api/a?token_count=3&design=b&bypass=c",
    "/lake/events/token=abc/secret=no/day=1",
    "password authentication failed for user 'app'",
    "SELECT 1 FROM a JOIN b ON a.password=b.password WHERE token = 'eth' AND signature=1",
]


@pytest.mark.parametrize(("given", "kept"), CLEANED)
def test_secrets_are_removed(given, kept):
    assert without_secrets(given) == kept
    assert without_secrets(kept) == kept


@pytest.mark.parametrize("text", INNOCENT)
def test_other_text_stays(text):
    assert without_secrets(text) == text


@pytest.mark.parametrize(
    ("name", "symbols"),
    [
        ("postgres://app:{}@db:5432/shop", "/?#;:&=,!$%'\" "),
        ("postgres://app:{}@db:5432/shop", "@#:&=,!$%"),
        ("jdbc:oracle:thin:app/{}@//db/shop", "/?#;:&=,!$%@"),
        ("mysql://db/shop?password={}&user=a", "/?#:=,!$%@()"),
        ("sqlserver://db;password={{{}}};user=a", "/?#;:&=,!$%'\" "),
    ],
)
def test_a_name_does_not_depend_on_its_secret(name, symbols):
    chance = random.Random(1)
    secrets = ["x" + "".join(chance.choices("ab12" + symbols, k=chance.randrange(12))) for _ in range(500)]
    assert {without_secrets(name.format(secret)) for secret in secrets} == {without_secrets(name.format("x"))}


def test_texts_are_cleaned_alike_alone_and_together():
    chance = random.Random(2)
    pairs = CLEANED + [(text, text) for text in INNOCENT]
    for _ in range(500):
        given, kept = zip(*chance.sample(pairs, 4), strict=True)
        assert without_secrets("\n".join(given)) == "\n".join(kept)
