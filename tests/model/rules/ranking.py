"""Which of two ready jobs goes first. Where only virtual time would decide, neither surely does."""

from tests.model.rules.jobs import is_within, lineage


class Ranking:
    def __init__(self, limits, ready, shares_are_settled):
        self._limits, self._ready, self._shares_are_settled = limits, ready, shares_are_settled

    def surely_before(self, first, second):
        if first.queue != second.queue:
            return self._branch_before(first, second)
        if first.flow == second.flow:
            return first.place < second.place
        return not self._is_fair(first.queue) and first.priority > second.priority

    def _is_fair(self, path):
        return self._limits.settings(path)["order"] == "fair"

    def _branch_before(self, first, second):
        parent = [node for node in lineage(first.queue) if is_within(second.queue, node)][-1]
        (lowest, _, share), (_, highest, its_share) = (self._branch(parent, job) for job in (first, second))
        if not self._is_fair(parent) and lowest != highest:
            return lowest > highest
        if not self._shares_are_settled:
            return False
        if share != its_share:
            return share < its_share
        # Among idle children, virtual time goes before priority.
        return share > 0 and lowest > highest

    def _branch(self, parent, job):
        """The least and the most that the priority of the job's branch can be, and the branch's share."""
        is_own = job.queue == parent
        top = parent if is_own else lineage(job.queue)[len(lineage(parent))]
        mates = [other for other in self._ready if is_within(other.queue, top, recursive=not is_own)]
        has_fair_part = any(
            self._is_fair(node) for mate in mates for node in lineage(mate.queue) if is_within(node, top)
        )
        priorities = [mate.priority for mate in mates] if has_fair_part else [job.priority]
        # The root's own items have the priority of their next flow, which need not be their best.
        lowest = min(priorities) if is_own and "." not in top else job.priority
        return lowest, max(priorities), self._limits.share(top, is_own)
