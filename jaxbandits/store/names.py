"""The names that results keep for their own columns."""

COUNTS = ("nonfinite", "unconverged", "alarms")

_RESERVED = {
    *("config", "trial", "checkpoint", "t", "arm", "feature", "rounds", "regret", "trials"),
    *("policy", "label", "environment", "precision", "backend", *COUNTS),
    *("horizon", "dim", "radius", "noise", "reward", "link", "arms", "arm_count", "fresh", "drift"),
    *("path_length", "changes", "turns", "arm_norm", "reward_bound", "c_mu", "k_mu"),
    *("bound", "bound_bias", "bound_variance", "lemma_factor", "trivial_bound"),
    *("theory_rate", "minimax_rate", "data", "data_ridge", "block", "fixed_arm", "accepted"),
    *("block_reward", "block_regret", "block_rounds", "fixed_block_reward", "fixed_block_rounds"),
    *("regret_mean", "regret_sd", "ci_low", "ci_high", "reward_mean", "reward_low", "reward_high"),
    *("fixed_reward", "gain", "gain_low", "gain_high", "difference"),
}


def column_of(setting: str) -> str:
    """The column for a policy's setting, which is `policy_<name>` if the results use its name."""
    return f"policy_{setting}" if setting in _RESERVED else setting
