from mcverify.storage.journal import Journal


def test_a_long_search_leaves_few_files_and_loses_no_trial(tmp_path):
    for sitting in range(2):
        journal = Journal(tmp_path, is_resumed=True)
        for trial in range(100 * sitting, 100 * (sitting + 1)):
            journal.add(str(trial), [trial, 0.5])
            journal.flush()
            assert len(list(tmp_path.iterdir())) <= 8
    journal = Journal(tmp_path, is_resumed=True)
    assert [journal.find(str(trial)) for trial in range(200)] == [[trial, 0.5] for trial in range(200)]


def test_a_damaged_file_costs_only_its_own_trials(tmp_path):
    journal = Journal(tmp_path, is_resumed=False)
    for trials in ("abcd", "e"):
        for trial in trials:
            journal.add(trial, [1.0])
        journal.flush()
    max(tmp_path.iterdir()).write_bytes(b"torn")
    journal = Journal(tmp_path, is_resumed=True)
    assert [journal.find(trial) for trial in "ae"] == [[1.0], None]
