"""An embedded Postgres and a local Prefect server, for as long as anyone uses or keeps them."""

from pagemill.services.local import LocalServices
from pagemill.services.prefect import PrefectAccess, prefect_client_environment
from pagemill.services.service import ServiceStatus

__all__ = ["LocalServices", "PrefectAccess", "ServiceStatus", "prefect_client_environment"]
