"""Events: the one description of a subject's history that splines and solver both follow."""

from dataclasses import dataclass

from odecomp.arrays import Floats, Ints

# A reader advances its curves to an event's time, reading the rows that sort before the event by
# (segment, time, order), and then acts on it.
START = 0  #: A segment begins: set the clock, take the initial values, stop all infusions.
END = 1  #: The segment is over. It sorts after every row of the segment.
BREAK = 2  #: Only a knot: the right-hand side jumps or kinks here.
INPUT = 3  #: The inputs follow piece number `target` from now on.
BOLUS = 4  #: Add `value` to state `target`.
INFUSE = 5  #: Add `value` to the rate into state `target`; an infusion ends with a negative one.
#: A steady state. The BOLUS and INFUSE events up to REPEAT are one period of it, which runs from
#: this event's time to that of REPEAT, with no other infusion and with `t`, inputs and unknown
#: functions held. No row is read within it.
CYCLE = 6
#: Find the states that the period maps to themselves, and put the clock back to that of CYCLE.
#: With `target` 1 they replace the states, and running infusions stop. With 2 they are added to
#: the states from before CYCLE, whose infusions go on.
REPEAT = 7


@dataclass(frozen=True)
class Events:
    """Each array is (event, column), in the order in which a reader meets the events.

    Lags, durations and bioavailabilities may differ between the parameter sets of a batch. An
    array has one column if it is the same for all sets, else one for each. Only `value` may have
    more columns than the others.
    """

    #: Segment i has the events first[i]:first[i + 1], from its START to its END.
    first: Ints
    kind: Ints
    time: Floats
    order: Ints
    target: Ints
    value: Floats
    #: For sets that share another's events: how much later each is, with columns as in `value`.
    delay: Floats | None = None
