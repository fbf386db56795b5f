"""The engines that run plans, and the moves that both reduce them to."""
