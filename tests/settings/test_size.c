#include "base/size.h"
#include "expect.h"

static void reads_amounts(void) {
    static const struct {
        const char *text;
        amount value;
    } rows[] = {{"20GiB", {20 * GIB, 0}},
                {"20 GB", {20000000000, 0}},
                {" 20\tgib\r", {20 * GIB, 0}},
                {"20\u00a0GiB", {20 * GIB, 0}},
                {"1.5G", {1536 * MIB, 0}},
                {".5g", {512 * MIB, 0}},
                {"+2.Ti", {2 * TIB, 0}},
                {"0.3GB", {300000000, 0}},
                {"4.35MB", {4350000, 0}},
                {"0.1KiB", {102, 0}},
                {"007k", {7168, 0}},
                {"3 bytes", {3, 0}},
                {"9007199254740993B", {9007199254740993, 0}},
                {"0.99999999999999999999999999KiB", {1023, 0}},
                {"1048576TiB", {TIB << 20U, 0}},
                {"0", {0, 0}},
                {"50%", {0, 0.5}},
                {"50 %", {0, 0.5}},
                {".5", {0, 0.5}},
                {"0.07", {0, 0.07}},
                {"7%", {0, 0.07}},
                {"0.5%", {0, 0.005}},
                {"100.0%", {0, 1}}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        amount value = {1, 1};
        failure why;
        EXPECT(rows[i].text, amount_parse(span_of(rows[i].text), &value, &why) == SLUICE_OK);
        EXPECT(rows[i].text, value.bytes == rows[i].value.bytes);
        EXPECT(rows[i].text, value.share == rows[i].value.share);
    }
}

static void refuses_amounts(void) {
    static const char *const rows[][2] = {{"", "is not a size"},
                                          {".", "is not a size"},
                                          {"GiB", "is not a size"},
                                          {"nan", "is not a size"},
                                          {"inf", "is not a size"},
                                          {"-1GiB", "negative"},
                                          {"-0.5", "negative"},
                                          {"1", "write 100% or 1%, or a size"},
                                          {"1.0", "write 100% or 1%, or a size"},
                                          {"50", "write 50GiB for a size, or 50% for a share"},
                                          {"4096", "as in 4096MiB"},
                                          {"8589934592", "as in 8589934592B"},
                                          {"1,5GiB", "decimals or thousands"},
                                          {"1,024MiB", "decimals or thousands"},
                                          {"1 024MiB", "one plain number"},
                                          {"1.2.3G", "one plain number"},
                                          {"1e9", "one plain number"},
                                          {"0x10", "one plain number"},
                                          {"20 gigs", "did you mean 'GiB'?"},
                                          {"20Mo", "did you mean 'MiB'?"},
                                          {"20 pages", "use B, KiB"},
                                          {"100.001%", "over 100%"},
                                          {"184467440737095516160%", "over 100%"},
                                          {"0.00000000000000000001", "too small"},
                                          {"0.5B", "less than one byte"},
                                          {"1048576.1TiB", "too large"},
                                          {"16777216TiB", "too large"},
                                          {"18446744073709551617B", "too large"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        amount value = {7, 0};
        failure why;
        expect_refusal(rows[i][0], amount_parse(span_of(rows[i][0]), &value, &why), &why,
                       rows[i][1]);
        EXPECT(rows[i][0], value.bytes == 7 && value.share == 0);
    }
}

static void keeps_sizes_and_shares_apart(void) {
    uint64_t bytes = 1;
    double share = 1;
    failure why;
    EXPECT("0", size_parse(span_of("0"), &bytes, &why) == SLUICE_OK && bytes == 0);
    EXPECT("0", share_parse(span_of("0"), &share, &why) == SLUICE_OK && share == 0);
    expect_refusal("5%", size_parse(span_of("5%"), &bytes, &why), &why, "is a share");
    expect_refusal("0.5", size_parse(span_of("0.5"), &bytes, &why), &why, "as in 0.5GiB");
    expect_refusal("5M", share_parse(span_of("5M"), &share, &why), &why, "is not a share");
    expect_refusal("5", share_parse(span_of("5"), &share, &why), &why, "such as 5%");
    expect_refusal("500", share_parse(span_of("500"), &share, &why), &why, "such as 100%");
}

static void writes_sizes(void) {
    static const struct {
        uint64_t bytes;
        const char *rounded, *exact;
    } rows[] = {{0, "0 B", "0"},
                {1023, "1023 B", "1023B"},
                {1024, "1.00 KiB", "1KiB"},
                {1536 * MIB, "1.50 GiB", "1536MiB"},
                {20000000000, "18.63 GiB", "20GB"},
                {GIB - 1, "1.00 GiB", "1073741823B"},
                {UINT64_MAX, "16.00 EiB", "18446744073709551615B"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_text(rows[i].exact, size_text(rows[i].bytes).text, rows[i].rounded);
        expect_text(rows[i].exact, size_exact_text(rows[i].bytes).text, rows[i].exact);
    }
    expect_text("0", share_text(0).text, "0%");
    expect_text("1", share_text(1).text, "100%");
    expect_text("0.125", share_text(0.125).text, "12.5%");
}

static void reads_back_what_it_writes(void) {
    for (int i = 0; i < 20000; i++) {
        failure why;
        uint64_t bytes = next_random() >> (34 + next_random() % 30);
        bytes <<= next_random() % 31;
        uint64_t bytes_read = 1;
        short_text text = size_exact_text(bytes);
        EXPECT(text.text, size_parse(span_of(text.text), &bytes_read, &why) == SLUICE_OK);
        EXPECT(text.text, bytes_read == bytes);

        double share = (double)(1000 + next_random() % 999999001) / 1e9;
        double share_read = -1;
        text = share_text(share);
        EXPECT(text.text, share_parse(span_of(text.text), &share_read, &why) == SLUICE_OK);
        EXPECT(text.text, share_read == share);
    }
}

int main(void) {
    reads_amounts();
    refuses_amounts();
    keeps_sizes_and_shares_apart();
    writes_sizes();
    reads_back_what_it_writes();
    return misses > 0;
}
