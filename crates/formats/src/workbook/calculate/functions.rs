//! What is known of Excel's functions, beyond whether the engine has them.

use ironcalc_base::expressions::parser::{Node, new_parser_english};
use ironcalc_base::expressions::types::CellReferenceRC;

/// Their results depend on chance or on the computer, and nothing can stand in for them.
pub(super) const VOLATILE: &str = "RANDARRAY INFO CELL";

/// Excel has these too. Any other name that the engine lacks is a mistake.
pub(super) const KNOWN_TO_EXCEL: &str = "AGGREGATE ASC BAHTTEXT CALL COPILOT CUBEKPIMEMBER CUBEMEMBER \
    CUBEMEMBERPROPERTY CUBERANKEDMEMBER CUBESET CUBESETCOUNT CUBEVALUE DBCS DETECTLANGUAGE ECMA.CEILING \
    ENCODEURL EUROCONVERT FIELDVALUE FILTERXML FINDB GETPIVOTDATA GROUPBY HYPERLINK IMAGE ISTHAIDIGIT JIS LEFTB \
    LENB MIDB NUMBERSTRING DATESTRING PERCENTOF PHONETIC PIVOTBY PY REGEXEXTRACT REGEXREPLACE REGEXTEST \
    REGISTER.ID REPLACEB RIGHTB ROUNDBAHTDOWN ROUNDBAHTUP RTD SEARCHB STOCKHISTORY THAIDAYOFWEEK THAIDIGIT \
    THAIMONTHOFYEAR THAINUMSOUND THAINUMSTRING THAISTRINGLENGTH THAIYEAR TRANSLATE TRIMRANGE USDOLLAR WEBSERVICE \
    FORECAST.ETS FORECAST.ETS.CONFINT FORECAST.ETS.SEASONALITY FORECAST.ETS.STAT AREAS";

/// A file must write these with `_xlfn.`, since they came after Excel 2007.
pub(super) const PREFIXED: &str = "ACOT ACOTH ANCHORARRAY ARABIC ARRAYTOTEXT BASE BETA.DIST BETA.INV BINOM.DIST \
    BINOM.DIST.RANGE BINOM.INV BITAND BITLSHIFT BITOR BITRSHIFT BITXOR BYCOL BYROW CEILING.MATH CEILING.PRECISE \
    CHISQ.DIST CHISQ.DIST.RT CHISQ.INV CHISQ.INV.RT CHISQ.TEST CHOOSECOLS CHOOSEROWS COMBINA CONCAT CONFIDENCE.NORM \
    CONFIDENCE.T COT COTH COVARIANCE.P COVARIANCE.S CSC CSCH DAYS DECIMAL DROP ENCODEURL ERF.PRECISE ERFC.PRECISE \
    EXPAND EXPON.DIST F.DIST F.DIST.RT F.INV F.INV.RT F.TEST FILTER FILTERXML FLOOR.MATH FLOOR.PRECISE FORECAST.ETS \
    FORECAST.ETS.CONFINT FORECAST.ETS.SEASONALITY FORECAST.ETS.STAT FORECAST.LINEAR FORMULATEXT GAMMA GAMMA.DIST \
    GAMMA.INV GAMMALN.PRECISE GAUSS GROUPBY HSTACK HYPGEOM.DIST IFNA IFS IMAGE IMCOSH IMCOT IMCSC IMCSCH IMSEC IMSECH \
    IMSINH IMTAN ISFORMULA ISOMITTED ISOWEEKNUM LAMBDA LET LOGNORM.DIST LOGNORM.INV MAKEARRAY MAP MAXIFS MINIFS \
    MODE.MULT MODE.SNGL MUNIT NEGBINOM.DIST NORM.DIST NORM.INV NORM.S.DIST NORM.S.INV NUMBERVALUE PDURATION \
    PERCENTILE.EXC PERCENTILE.INC PERCENTOF PERCENTRANK.EXC PERCENTRANK.INC PERMUTATIONA PHI PIVOTBY POISSON.DIST \
    QUARTILE.EXC QUARTILE.INC RANDARRAY RANK.AVG RANK.EQ REDUCE REGEXEXTRACT REGEXREPLACE REGEXTEST RRI SCAN SEC SECH \
    SEQUENCE SHEET SHEETS SINGLE SKEW.P SORT SORTBY STDEV.P STDEV.S SWITCH T.DIST T.DIST.2T T.DIST.RT T.INV T.INV.2T \
    T.TEST TAKE TEXTAFTER TEXTBEFORE TEXTJOIN TEXTSPLIT TOCOL TOROW TRIMRANGE UNICHAR UNICODE UNIQUE VALUETOTEXT VAR.P \
    VAR.S VSTACK WEBSERVICE WEIBULL.DIST WRAPCOLS WRAPROWS XLOOKUP XMATCH XOR Z.TEST";

/// The everyday functions. If a formula has only these, even an error from the engine is believed.
pub(super) const EVERYDAY: &str = "SUM AVERAGE MIN MAX COUNT COUNTA IF AND OR NOT ABS ROUND ROUNDUP ROUNDDOWN \
    INT SUMIF SUMIFS COUNTIF COUNTIFS AVERAGEIF AVERAGEIFS SUMPRODUCT VLOOKUP HLOOKUP XLOOKUP MATCH PRODUCT";

/// Their results depend on the language and region of the program that saved the workbook.
pub(super) const REGIONAL: &str =
    "TEXT DOLLAR FIXED VALUE DATEVALUE TIMEVALUE NUMBERVALUE CHAR CODE FORMULATEXT ASC ERROR.TYPE";

/// Their results change if dates count from 1904.
pub(super) const CALENDAR: &str = "DATE DATEVALUE DAY MONTH YEAR WEEKDAY WEEKNUM ISOWEEKNUM EDATE EOMONTH DATEDIF \
    DAYS360 YEARFRAC NETWORKDAYS NETWORKDAYS.INTL WORKDAY WORKDAY.INTL TEXT VALUE";

/// They read a date. The engine and Excel number the days before March 1900 differently, and a blank is one of those.
pub(super) const READS_DATE: &str = "DAY MONTH YEAR WEEKDAY WEEKNUM ISOWEEKNUM EDATE EOMONTH DATEDIF DAYS DAYS360 \
    YEARFRAC NETWORKDAYS NETWORKDAYS.INTL WORKDAY WORKDAY.INTL";

/// They give the same result for a whole column as for its used rows. The engine would read all million rows.
pub(super) const IGNORES_UNUSED_ROWS: &str = "VLOOKUP XLOOKUP MATCH INDEX SUM SUMIF SUMIFS AVERAGE MIN MAX COUNT COUNTA \
    IF IFERROR IFNA ISNA ISERROR ISNUMBER AND OR NOT ROUND ABS TRIM LEFT RIGHT MID TEXT VALUE ROW SQRT MEDIAN MODE MODE.SNGL LARGE \
    SMALL RANK RANK.EQ STDEV STDEV.S STDEV.P STDEVP VAR VAR.S VAR.P VARP KURT SKEW PERCENTILE PERCENTILE.INC PERCENTILE.EXC \
    QUARTILE QUARTILE.INC QUARTILE.EXC CORREL SUBTOTAL AVERAGEIF AVERAGEIFS MAXIFS MINIFS";

/// They take single values. Given an array, the engine works on each of its values, as Excel does.
pub(super) const ENGINE_APPLIES_TO_EACH: &str = "IF IFERROR LEN LEFT RIGHT MID TRIM UPPER LOWER EXACT SUBSTITUTE TEXT ABS INT POWER SQRT YEAR MONTH WEEKDAY";

/// They take single values too, but the engine is not trusted to work on each value of an array.
pub(super) const TAKES_SINGLE_VALUES: &str = "ISNUMBER ISTEXT ISNONTEXT ISBLANK ISERROR ISERR ISNA ISLOGICAL ISEVEN \
    ISODD ISFORMULA NOT IFS IFNA SEARCH FIND REPLACE REPT PROPER CONCATENATE VALUE DATEVALUE ROUND ROUNDUP ROUNDDOWN \
    TRUNC MOD SIGN LN LOG LOG10 EXP DATE DAY DAYS HOUR MINUTE WEEKNUM EDATE EOMONTH ROW COLUMN \
    SECOND TIME DATEDIF YEARFRAC CEILING FLOOR MROUND QUOTIENT PMT FV PV NORM.DIST NORM.S.DIST CHAR CODE CLEAN";

/// The engine counts the truth values of their arrays as numbers.
pub(super) const COUNTS_TRUTH_VALUES: &str = "AVERAGE MEDIAN GEOMEAN HARMEAN";

/// With the everyday functions and those that take single values, these are the ones whose `#VALUE!` and `#REF!`
/// are believed. From any other, they may only mean that the engine lacks a form of its arguments.
pub(super) const OFTEN_USED: &str = "INDEX XMATCH CHOOSE SWITCH LARGE SMALL MEDIAN RANK RANK.EQ MAXIFS MINIFS \
    COUNTBLANK STDEV STDEV.S STDEV.P SUBTOTAL CONCAT TEXTJOIN NPV NPER RATE NA TRUE FALSE NETWORKDAYS WORKDAY";

/// They look at a cell, and not at its value.
pub(super) const TAKES_REFERENCE: &str = "ROW COLUMN ISFORMULA";

/// Their result is a number that often has a fraction.
pub(super) const GIVES_NUMBER: &str =
    "SUM SUMIF SUMIFS SUMPRODUCT AVERAGE AVERAGEIF AVERAGEIFS MEDIAN MIN MAX ABS ROUND";

/// Their result is an array.
pub(super) const GIVES_ARRAY: &str = "SORT SORTBY UNIQUE FILTER SEQUENCE TRANSPOSE TEXTSPLIT VSTACK HSTACK TOCOL \
    TOROW WRAPROWS WRAPCOLS FREQUENCY MINVERSE MAP";

/// The engine's result is known to differ from Excel's for some arguments.
pub(super) const INEXACT: &str = "VDB LINEST LOGEST TREND GROWTH";

pub(super) fn is_rare(function: &str) -> bool {
    ![EVERYDAY, ENGINE_APPLIES_TO_EACH, TAKES_SINGLE_VALUES, OFTEN_USED]
        .iter()
        .any(|list| is_in(list, function))
}

pub(super) fn is_in(list: &str, function: &str) -> bool {
    list.split(' ').any(|listed| listed == function)
}

/// The function's name as a file must spell it, such as `_xlfn.XLOOKUP`. `None` if there is no such function.
pub(crate) fn name_in_file(function: &str) -> Option<String> {
    let prefix = match function {
        "FILTER" | "SORT" => "_xlfn._xlws.",
        _ if is_in(PREFIXED, function) => "_xlfn.",
        _ if is_in(KNOWN_TO_EXCEL, function) || engine_has(function) => "",
        _ => return None,
    };
    Some(format!("{prefix}{function}"))
}

pub(super) fn engine_has(function: &str) -> bool {
    // The engine's parser treats these as syntax, and not as functions.
    matches!(function, "LAMBDA" | "SINGLE" | "ANCHORARRAY")
        || matches!(parse_alone(&format!("{function}(A1)")), Node::FunctionKind { .. })
}

/// Parses a formula without its workbook's sheets, names and tables.
pub(super) fn parse_alone(formula: &str) -> Node {
    let mut parser = new_parser_english(vec!["Sheet".into()], Vec::new(), Default::default());
    parser.parse(formula, &CellReferenceRC { sheet: "Sheet".into(), row: 1, column: 1 })
}
