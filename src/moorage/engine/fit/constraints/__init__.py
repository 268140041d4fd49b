"""The constraints that decide which nodes a pod may take, as kube-scheduler's filter plugins do.

To add one, subclass `Constraint` in a module here, and list it in `registry.py`. One that depends on other
workloads is given to the pods that need it by `Ledger.constrained`.
Requests and host ports need none: they are amounts, which the ledger counts.
"""
