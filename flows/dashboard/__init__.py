"""Each job's dashboard, and the overview of all jobs, as artifacts in Prefect's UI."""

from flows.dashboard.companion import Dashboard, dashboard_url

__all__ = ["Dashboard", "dashboard_url"]
