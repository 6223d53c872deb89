"""Each job's dashboard, and the overview of all jobs, as artifacts in Prefect's UI.

Importing this package does not import Prefect, so a run without Prefect can use it too.
"""

from flows.dashboard.hook import Dashboard
from flows.dashboard.publisher import dashboard_url, refresh_dashboards

__all__ = ["Dashboard", "dashboard_url", "refresh_dashboards"]
