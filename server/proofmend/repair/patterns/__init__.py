"""The kinds of slip. None changes a magic number, disables a branch, or looks at what the test expects."""

from proofmend.repair.patterns import boundaries, imports, keywords, missing_code, misspellings, operators, wrong_names
from proofmend.repair.site import Pattern

PATTERNS: tuple[Pattern, ...] = (
    operators.wrong_comparison,
    operators.wrong_arithmetic,
    operators.wrong_assignment,
    operators.wrong_connective,
    operators.wrong_negation,
    boundaries.index_off_by_one,
    boundaries.range_off_by_one,
    boundaries.count_off_by_one,
    keywords.wrong_truth_value,
    keywords.wrong_jump,
    keywords.wrong_count,
    keywords.missing_decorator,
    missing_code.missing_return,
    missing_code.missing_await,
    missing_code.truthiness_for_none,
    imports.missing_import,
    misspellings.misspelt_use,
    misspellings.misspelt_assignment,
    wrong_names.wrong_variable,
    wrong_names.wrong_attribute,
    wrong_names.opposite_function,
    wrong_names.swapped_arguments,
)
