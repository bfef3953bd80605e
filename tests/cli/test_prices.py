from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_check_finds_each_kind_of_mistake(cli, tmp_path):
    (tmp_path / "lanemeter.toml").write_text("""
        currency = "USD"
        [pricing."acme/small"]
        input = 0.0000025
        web_search = 10
        when = [
            { hours = ["22:00-02:00"], times = 2 },
            { hours = ["09:00-10:00"], timezone = "Asia/Shanghai", times = 3 },
        ]
        [pricing."acme/steps"]
        input = 1
        when = [{ prompt_over = 128000, input = 4 }, { prompt_over = 32000, input = 2 }]
        [pricing."deepseek/deepseek-flash"]
        input = 0.15
        output = 0.6
        [pricing."*/claude-sonnet-4-5"]
        input = 3
    """)
    found = cli("prices", "check", code=1).stdout
    for finding in (
        "acme/small: input = 0.0000025 looks like a rate per token; per million it is 2.5",
        "acme/small: web_search = 10 looks like a rate per thousand",
        "acme/small: the hours of rules 1 and 2 overlap",
        "acme/steps: rule 2 has a lower threshold",
        "deepseek/deepseek-flash: has no cache_read rate",
        "deepseek/deepseek-flash: has no schedule",
        "*/claude-sonnet-4-5: has no rule for service_tier batch",
        "*/claude-sonnet-4-5: has no rule for long prompts",
    ):
        assert finding in found


def test_the_example_prices_are_clean(cli):
    assert cli("prices", "check", "--config", EXAMPLES / "lanemeter.toml").stdout == ""


def test_show_gives_the_rates_at_a_time(cli):
    shown = cli("prices", "show", "deepseek/deepseek-v4-pro", "--at", "2026-12-01T02:00:00Z").stdout
    assert ["input", "1.32", "1,000,000"] in [line.split() for line in shown.splitlines()]
    assert "Rule 1 (applies)" in shown
    assert "has no price" in cli("prices", "show", "ollama/llama3", code=1).stderr
