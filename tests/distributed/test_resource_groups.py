from kpray.distributed.resources import NodeResources, ResourceConfig, compute_cpu_resources, group_by_resources

PARAMETER_COUNTS = {"large": 355 * 10**6, "base": 125 * 10**6, "small": 22 * 10**6}


def test_models_of_equal_concurrency_run_together_under_the_largest_reservation():
    nodes = [NodeResources(2, 0, 16e9)]
    requests = {
        name: compute_cpu_resources(nodes, size, 10, ResourceConfig()) for name, size in PARAMETER_COUNTS.items()
    }
    assert requests["base"].memory_bytes > requests["small"].memory_bytes
    groups = group_by_resources((resources, name) for name, resources in requests.items())
    assert groups == {requests["large"]: ["large"], requests["base"]: ["base", "small"]}
