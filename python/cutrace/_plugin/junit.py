"""Leaves one case in the JUnit file for a test that was reported again, with a finding that was learned late."""

from os.path import expanduser, expandvars
from xml.etree import ElementTree

REPLACES_EARLIER = ("cutrace", "learned-late")
_COUNTERS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def drop_replaced_cases(path: str) -> None:
    path = expanduser(expandvars(path))
    tree = ElementTree.parse(path)
    mark = "properties/property[@name='{}'][@value='{}']".format(*REPLACES_EARLIER)
    for suite in tree.iter("testsuite"):
        cases = [(case, (case.get("classname"), case.get("name")), case.find(mark)) for case in suite.iter("testcase")]
        replaced = {name for _, name, marked in cases if marked is not None}
        for case in (case for case, name, marked in cases if marked is None and name in replaced):
            suite.remove(case)
            counts = {"tests": 1} | {counter: len(case.findall(tag)) for counter, tag in _COUNTERS.items()}
            for counter, count in counts.items():
                suite.set(counter, str(int(suite.attrib[counter]) - count))
    tree.write(path, encoding="utf-8", xml_declaration=True)
