"""One broker with every kind of login, and an authorizer that denies whatever no ACL allows."""

import subprocess
import uuid

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.support.kafka_server import KafkaServer
from tests.support.waiting import eventually

PASSWORD = "correct-horse-battery"
_MODULES = "org.apache.kafka.common.security"


def make_certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    request = f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key


def _in_one_line(path):
    return " ".join(path.read_text().split())


class SecuredKafka(KafkaServer):
    """Anything is allowed at `address`. The listener SSL asks for the client's certificate, and SASL, over TLS too,
    takes PLAIN for the user `plain`, SCRAM for those from `new_user`, and OAUTHBEARER with an unsigned JWT.
    """

    def __init__(self, folder, properties=None):
        self.certificate, key = make_certificate(folder, "broker")
        self.client_certificate, self.client_key = make_certificate(folder, "client")
        modules = {
            "plain": f'plain.PlainLoginModule required user_plain="{PASSWORD}"',
            "scram-sha-256": "scram.ScramLoginModule required",
            "scram-sha-512": "scram.ScramLoginModule required",
            "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
        }
        config = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.key": _in_one_line(key),
            "ssl.keystore.certificate.chain": _in_one_line(self.certificate),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.certificates": _in_one_line(self.client_certificate),
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(modules).upper(),
            "listener.name.sasl.oauthbearer.connections.max.reauth.ms": 3_600_000,  # Sessions end with their tokens.
            **{f"listener.name.sasl.{name}.sasl.jaas.config": f"{_MODULES}.{one};" for name, one in modules.items()},
        }
        super().__init__(config | (properties or {}), listeners={"SSL": "SSL", "SASL": "SASL_SSL"})

    def new_user(self, mechanism="SCRAM-SHA-512"):
        """The broker knows the user by the time that a later `allow` returns."""
        admin, name = self.admin(), f"user-{uuid.uuid4().hex[:8]}"
        hashing = ScramCredentialInfo(ScramMechanism[mechanism.replace("-", "_")], 4096)
        credential = UserScramCredentialUpsertion(name, hashing, PASSWORD.encode())
        admin.alter_user_scram_credentials([credential])[name].result()
        return name

    def allow(self, user, rights):
        """Each right is a kind of resource, its name and an operation, as in ("Topic", "orders", "Read")."""
        admin, literal, allowed = self.admin(), ResourcePatternType.LITERAL, AclPermissionType.ALLOW
        rules = [
            (ResourceType[kind.upper()], name, literal, f"User:{user}", "*", AclOperation[operation.upper()], allowed)
            for kind, name, operation in rights
        ]
        for created in admin.create_acls([AclBinding(*rule) for rule in rules]).values():
            created.result()
        eventually(lambda: all(admin.describe_acls(AclBindingFilter(*rule)).result() for rule in rules))
