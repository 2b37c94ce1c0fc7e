from graph_etl import build_definitions

MODEL = "{sources: {t: {csv: t.csv}}, nodes: {%s: {source: t, key: id, properties: [%s]}}, export: false}"


def test_a_load_names_the_job_and_a_check_fails_until_it_has_run(latest_project):
    def run(job, *model):
        definitions = build_definitions(latest_project.write(MODEL % model).path)
        return definitions.resolve_job_def(job).execute_in_process(raise_on_error=False)

    def failed_checks(result):
        return [each.check_name for each in result.get_asset_check_evaluations() if not each.passed]

    def table(result, name):
        (output,) = (event.step_output_data for event in result.all_events if event.is_successful_output)
        return [list(record.data.values()) for record in output.metadata[name].records]

    latest_project.write(MODEL % ("P", "name"), t="id,name\n1,Ann\n").load()
    assert failed_checks(run("load", "P", "")) == ["nothing_left_over"]
    assert table(run("plan", "P", ""), "model_changes") == [["P.name is dropped", "1", "migrate"]]
    (failure,) = run("load", "Q", "").get_step_failure_events()
    assert "the job `migrate`" in failure.step_failure_data.user_failure_data.description
    assert table(run("migrate", "Q", ""), "steps")[:2] == [["rename P to Q", "1"], ["remove Q.name", "1"]]
    loaded = run("load", "Q", "")
    assert (loaded.success, failed_checks(loaded), latest_project.nodes("Q")) == (True, [], [{"id": "1"}])
