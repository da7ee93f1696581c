"""Signing in to Amazon MSK with IAM."""

import logging
import os

from runfold.errors import InvalidInput, Unavailable

log = logging.getLogger(__name__)


class IamLogin:
    """A client's `oauth_cb`, which librdkafka calls from a thread of its own whenever a token nears its end."""

    def __init__(self, region: str) -> None:
        self._region = region
        # botocore names a web identity's session after the time, and a broker refuses a renewal under a new name.
        os.environ.setdefault("AWS_ROLE_SESSION_NAME", "runfold")

    def sign(self) -> tuple[str, float]:
        """Return a token, and the time at which it expires in seconds since the epoch."""
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ModuleNotFoundError:
            raise InvalidInput("RUNFOLD_MSK_REGION needs the msk extra: pip install '.[msk]'") from None
        try:
            token, expires_ms = MSKAuthTokenProvider.generate_auth_token(self._region)
        except Exception as error:
            # With no credentials, the signer reads an attribute of None.
            cause = "no AWS credentials were found" if isinstance(error, AttributeError) else str(error)
            raise Unavailable(f"Cannot sign in to Amazon MSK (RUNFOLD_MSK_REGION): {' '.join(cause.split())}") from None
        return token, expires_ms / 1000

    def __call__(self, _config: str | None) -> tuple[str, float]:
        try:
            return self.sign()
        except Unavailable as error:
            log.warning("%s", error)  # The client drops the cause, and tries again in ten seconds.
            raise
