"""Replicas: one program that runs on each unit of a device, in each process of a job.

A function is replicated if it uses a queue or anything here. Every replica starts from the same
arguments, and the results are those of the process's first replica. A group of k is k consecutive
replicas; k must divide their number, and None means all. See docs/replicas.md.
"""

from stoker.replicas._collectives import (
    all_gather,
    assume_equal_across_replicas,
    count,
    cross_replica_mean,
    cross_replica_sum,
    index,
    local_count,
    reduce_scatter,
)
from stoker.replicas._processes import barrier, broadcast, process_count, process_index, shard
from stoker.replicas._training import averaging, batch_norm, moments

__all__ = [
    "all_gather",
    "assume_equal_across_replicas",
    "averaging",
    "barrier",
    "batch_norm",
    "broadcast",
    "count",
    "cross_replica_mean",
    "cross_replica_sum",
    "index",
    "local_count",
    "moments",
    "process_count",
    "process_index",
    "reduce_scatter",
    "shard",
]
