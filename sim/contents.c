#include "contents.h"

#include "support.h"

#include <stdlib.h>
#include <string.h>

/* Bounds what cutting a literal run has to copy. */
enum { LONGEST_LITERAL = 4096, WORD = sizeof(uint32_t) };

typedef struct Run {
    Span span;
    uint32_t word;
    bool literal;
    unsigned char bytes[];
} Run;

/* The longest stretch of one kind from some offset: `bytes` if literal, else `word` repeated. */
typedef struct View {
    uint64_t size;
    const unsigned char *bytes;
    uint32_t word;
} View;

static View view(const Contents *contents, uint64_t start, uint64_t end) {
    if (contents->flat)
        return (View){end - start, contents->flat + start, 0};
    const Run *run = spans_first(&contents->runs, start, end);
    if (!run || run->span.start > start)
        return (View){(run ? run->span.start : end) - start, NULL, contents->garbage};
    return (View){smaller(run->span.end, end) - start,
                  run->literal ? run->bytes + (start - run->span.start) : NULL, run->word};
}

static void add_run(Contents *contents, uint64_t start, View source) {
    Run *run = allocate(sizeof *run + (source.bytes ? source.size : 0));
    run->span = (Span){.start = start, .end = start + source.size};
    run->word = source.word;
    run->literal = source.bytes != NULL;
    if (source.bytes)
        memcpy(run->bytes, source.bytes, source.size);
    spans_insert(&contents->runs, &run->span);
}

static void cut_at(Contents *contents, uint64_t offset) {
    Run *run = spans_at(&contents->runs, offset);
    if (!run || run->span.start == offset)
        return;
    View tail = view(contents, offset, run->span.end);
    run->span.end = offset;
    add_run(contents, offset, tail);
}

static void erase(Contents *contents, uint64_t start, uint64_t end) {
    cut_at(contents, start);
    cut_at(contents, end);
    Run *run;
    while ((run = spans_first(&contents->runs, start, end))) {
        spans_remove(&contents->runs, &run->span);
        free(run);
    }
}

static void repeat_word(unsigned char *to, uint64_t size, uint32_t word, uint64_t offset) {
    for (uint64_t i = 0; i < smaller(size, WORD); i++)
        to[i] = (unsigned char)(word >> (offset + i) % WORD * 8);
    for (uint64_t done = WORD; done < size; done *= 2)
        memcpy(to + done, to, smaller(done, size - done));
}

/* The word that gives the same bytes `distance` further on. */
static uint32_t shifted(uint32_t word, uint64_t distance) {
    uint64_t twice = (uint64_t)word << 32 | word;
    return (uint32_t)(twice >> (WORD - distance % WORD) * 8);
}

void contents_fill(Contents *contents, uint64_t start, uint64_t end, uint32_t word) {
    if (contents->flat) {
        repeat_word(contents->flat + start, end - start, word, start);
        return;
    }
    erase(contents, start, end);
    add_run(contents, start, (View){end - start, NULL, word});
}

/* How many of the bytes, in steps of a literal's length, repeat the first word. */
static uint64_t repeating(const unsigned char *bytes, uint64_t size) {
    uint64_t done = 0;
    if (size < LONGEST_LITERAL || memcmp(bytes, bytes + WORD, LONGEST_LITERAL - WORD) != 0)
        return 0;
    while (size - done >= LONGEST_LITERAL && memcmp(bytes, bytes + done, LONGEST_LITERAL) == 0)
        done += LONGEST_LITERAL;
    return done;
}

/* Fills that went to the host come back as runs. */
void contents_write(Contents *contents, uint64_t start, uint64_t end, const unsigned char *from) {
    if (contents->flat) {
        memmove(contents->flat + start, from, end - start);
        return;
    }
    erase(contents, start, end);
    while (start < end) {
        View next = {.size = repeating(from, end - start)};
        if (next.size) {
            memcpy(&next.word, from, WORD);
            next.word = shifted(next.word, start);
        } else {
            next = (View){smaller(end - start, LONGEST_LITERAL), from, 0};
        }
        add_run(contents, start, next);
        start += next.size;
        from += next.size;
    }
}

void contents_copy(Contents *contents, uint64_t start, uint64_t end, const Contents *from,
                   uint64_t from_start) {
    while (start < end) {
        View next = view(from, from_start, from_start + (end - start));
        unsigned char literal[LONGEST_LITERAL];
        if (next.bytes && !from->flat) /* The write may free the run that it reads. */
            next.bytes = memcpy(literal, next.bytes, next.size);
        if (next.bytes)
            contents_write(contents, start, start + next.size, next.bytes);
        else
            contents_fill(contents, start, start + next.size,
                          shifted(next.word, start - from_start));
        start += next.size;
        from_start += next.size;
    }
}

void contents_read(const Contents *contents, uint64_t start, uint64_t end, unsigned char *to) {
    while (start < end) {
        View next = view(contents, start, end);
        if (next.bytes)
            memcpy(to, next.bytes, next.size);
        else
            repeat_word(to, next.size, next.word, start);
        to += next.size;
        start += next.size;
    }
}

uint64_t contents_count_wrong(const Contents *contents, uint64_t start, uint64_t end,
                              uint32_t expected) {
    uint64_t wrong = 0;
    while (start < end) {
        View next = view(contents, start, end);
        uint64_t words = next.size / WORD;
        if (words == 0) { /* This word lies across runs. */
            uint32_t word = 0;
            contents_read(contents, start, start + WORD, (unsigned char *)&word);
            wrong += word != expected;
            words = 1;
        } else if (next.bytes) {
            for (uint64_t i = 0; i < words; i++)
                wrong += memcmp(next.bytes + i * WORD, &expected, WORD) != 0;
        } else if (next.word != expected) {
            wrong += words;
        }
        start += words * WORD;
    }
    return wrong;
}

void contents_clear(Contents *contents) {
    erase(contents, 0, UINT64_MAX);
}
