AUDIT = ("audit", "--checks", "alignment", "--worlds", "twins", "--trials", 100, "--workers", 1)


def test_power_plans_from_a_store_of_activations(cli, path):
    assert "groups_for_width" in cli("power", path, "--width", 0.02, "--datasets", "topic0")[1]


def test_an_audit_that_passes_exits_with_status_0(cli):
    assert cli(*AUDIT)[0] == 0


def test_an_audit_that_fails_unwarned_exits_with_status_1(cli):
    status, out, _ = cli(*AUDIT, "--ignore-groups", "--format", "markdown")
    assert status == 1
    assert "FAIL |" in out


def test_an_audit_of_a_store_ends_with_an_overview_by_method(cli, path):
    options = ("--checks", "pca", "--layers", 0, "--sizes", 12, "--trials", 20, "--workers", 1)
    _, out, err = cli("audit", "--store", path, *options)
    assert "layer 0, 12 groups" in out
    assert "PCA" in err
