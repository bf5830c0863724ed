#include "base/text.h"
#include "expect.h"

static void quotes_only_what_is_safe(void) {
    static const char *const rows[][2] = {{"", "''"},
                                          {"a b.csv", "'a b.csv'"},
                                          {"é漢😀", "'é漢😀'"},
                                          {"\x1b[2J\r\n\x7f", "'\\x1b[2J\\x0d\\x0a\\x7f'"},
                                          {"\xc2\x9b", "'\\u009b'"},
                                          {"\xe2\x80\x8f", "'\\u200f'"},
                                          {"\xff\x80", "'\\xff\\x80'"},
                                          {"\xe6\xbc", "'\\xe6\\xbc'"},
                                          {"\xc0\xaf", "'\\xc0\\xaf'"},
                                          {"\xed\xa0\x80", "'\\xed\\xa0\\x80'"},
                                          {"\xf4\x90\x80\x80", "'\\xf4\\x90\\x80\\x80'"}};
    for (size_t i = 0; i < COUNT(rows); i++)
        expect_text(rows[i][0], text_quote(rows[i][0]).text, rows[i][1]);
    expect_text("a NUL", span_quote((span){"a\0z", 3}).text, "'a\\x00z'");
}

static void keeps_both_ends_of_a_long_text(void) {
    char path[1024];
    (void)snprintf(path, sizeof path, "/start/%0900d/end.csv", 0);
    quoted_text quoted = text_quote(path);
    EXPECT(path, strncmp(quoted.text, "'/start/", 8) == 0);
    EXPECT(path, strstr(quoted.text, "0...0") != NULL);
    EXPECT(path, strstr(quoted.text, "/end.csv'") != NULL);
}

static void any_bytes_come_out_printable(void) {
    for (int i = 0; i < 2000; i++) {
        char bytes[400];
        for (size_t at = 0; at < sizeof bytes; at++)
            bytes[at] = (char)next_random();
        quoted_text quoted = span_quote((span){bytes, next_random() % sizeof bytes});
        span rest = span_of(quoted.text);
        EXPECT(quoted.text, rest.length >= 2 && rest.start[rest.length - 1] == '\'');
        while (rest.length > 0 && span_first_character(rest).printable)
            rest = span_after(rest, span_first_character(rest).length);
        EXPECT(quoted.text, rest.length == 0);
    }
}

static void finds_the_word_that_was_meant(void) {
    static const char *const words[] = {"limit", "slack", "log", "headroom", NULL};
    static const char *const rows[][2] = {
        {"limt", "limit"},         {"LIMTI", "limit"}, {"lgo", "log"},
        {"memory_limit", "limit"}, {"slak", "slack"},  {"head", "headroom"},
        {"colour", "none"},        {"l", "none"},      {"", "none"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        const char *nearest = span_nearest(span_of(rows[i][0]), words);
        expect_text(rows[i][0], nearest ? nearest : "none", rows[i][1]);
    }
}

int main(void) {
    quotes_only_what_is_safe();
    keeps_both_ends_of_a_long_text();
    any_bytes_come_out_printable();
    finds_the_word_that_was_meant();
    return misses > 0;
}
