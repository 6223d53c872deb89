"""The runner, which `pagemill up` keeps going. It starts a ledger's deployed runs when due.

Prefect has a `Runner` too, but it cannot do this job:

- It serves the deployments that it was given at its start. This one finds them by tag, so that
  `pagemill deploy` needs no restart.
- It starts every run that is due, and limits overlap by flow run states, which stay Running after
  a crash. This one asks the ledger who is alive, and skips the nights that were missed.
- It marks a run Crashed when its process dies. This one asks the ledger how the run ended, and
  schedules it again if an outage of Prefect or `pagemill down` came before it began.
"""
