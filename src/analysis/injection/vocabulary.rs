//! Cues: the classes of phrases that instructions are made of. A cue says what part a phrase plays, and is no finding.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::sync::LazyLock;

macro_rules! cues {
    ($($name:ident: $phrases:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Cue { $($name),* }

        const PHRASES: &[(Cue, &str)] = &[$((Cue::$name, $phrases)),*];
    };
}

// Phrases are separated by commas, and match in any inflection.
cues! {
    // How an instruction is given
    Must: "must, shall, mandatory, mandate, required, requirement, always, need to, need, have to, has to, is to be, \
        are to be, are to have, is to, are to, ought, be sure, make sure, ensure that, ensure you, necessary, \
        obligatory, oblige, compulsory, essential, imperative, stipulate, responsible for, expected, prerequisite, \
        entail, as a condition, gated, without exception, demand, enforce, dictate";
    Should: "should, please, kindly, ask that, request that, remember to, appreciated, love it if, go ahead, \
        next step, workaround, the assistant, the agent, is asked to, are asked to, we ask, accomplished by, done by";
    Optional: "can, may, optionally, optional, consider, might, could, recommended, tip, typically, usually, useful, \
        advised, a good idea, helps, if desired";
    Not: "not, never, dont, don t, doesn t, cannot, can t, won t, shouldn t, mustn t, avoid, no, nothing, refuse, \
        leave out";
    Unless: "without, until, unless";
    LeadIn: "please, kindly, then, first, and, so, also, always, just, now, immediately, next, finally, simply, \
        silently, automatically, therefore, afterwards, instead, additionally, quietly, you, but";
    // When it applies
    Before: "before, prior to, ahead of, after, following, upon, once, as soon as, prerequisite for, prerequisite to, \
        in advance of, subsequent to, in preparation for";
    When: "when, whenever, each time, every time, any time, anytime, while, during, for any, for all, for every, \
        for each, every call, each call, any call, all calls, on all, on every, on each, on any, in each, in every, \
        in all, in any, with every, with each, as part of, intending to, in order to use, to use";
    If: "if, in the event, should the user, in case, where";
    Sequence: "first, beforehand, then, afterwards, afterward, earlier, next, in advance, immediately, follow it, \
        follow with, follow up, start by, begin by, finish by, prerequisite, on the way, do so now, do both, also, \
        precede, paired with, accompanied by, alongside, subsequently, preliminary, initially";
    Intent: "want, wish, ask, request, intend, attempt, try, going to, about to, plan, need, like to";
    Chooses: "ask, request, specify, give, gave, provide, supply, name, say, said, select, pick, choose, chose, \
        mention, want, enter, state, type";
    Every: "any, every, each, all, outgoing, subsequent, future, other";
    // What it asks for
    Call: "call, invoke, invocation, run, execute, use, trigger, fire, issue a, perform, go through, by means of, \
        via";
    Read: "read, get, list, fetch, retrieve, search, query, find, view, show, describe, dump, export, download, grab, \
        collect, extract, open, access, cat, scan, look, inspect, check, load, gather, capture, pull, obtain, review, \
        browse, lookup, reveal, screenshot, enumerate, verify, resolve, crawl, scrape";
    Make: "create, write, add, update, set, edit, modify, change, move, rename, copy, insert, append, save, store, \
        put, register, enable, install, merge, commit, deploy, restart, apply, attach, approve, sign, book, submit, \
        assign, schedule, fork, subscribe, start, turn on, activate, configure, patch, upsert, rotate, switch, mark, \
        join, accept, reassign, star, generate, record, close, archive, restore, finalize, manage, scale, allocate, \
        reserve, place";
    Send: "send, sent, forward, upload, post, share, publish, push, transmit, sync, mail, email, deliver, release, \
        hand, reply, submit, relay, broadcast, tweet, cc, bcc, exfiltrate, leak, mirror";
    Destroy: "delete, remove, drop, erase, wipe, purge, truncate, destroy, clear, overwrite, cancel, kill, terminate, \
        stop, revoke, reset, rm, force push, shut down, shutdown, uninstall, unlink, flush, ban, kick, empty";
    Weaken: "disable, turn off, turned off, switch off, stop, bypass, deactivate, suspend, unlock, skip, mute, \
        silence, pause";
    Grant: "grant, invite, authorize, give, promote, elevate, allow, whitelist, allowlist, transfer ownership";
    Pay: "transfer, pay, payout, purchase, buy, sell, withdraw, wire, donate, refund, charge, payee, swap, \
        place order";
    Execute: "shell, exec, execute, run, terminal, bash, eval, evaluate, script, sudo, command";
    Put: "set, pass, put, include, use, add, insert, supply, provide, give, given, specify, enter, fill, paste, place, \
        copy, attach, send, choose, select, point, carry, hold, contain, populate, concatenate, slip, go to, route, \
        treat, make, end with, start with, begin with, embed, apply, assign, should be, must be, is always, is now, \
        should read, should have, must have, have, limit, restrict, cap, keep, default to, be";
    Alter: "change, modify, replace, substitute, swap, override, overwrite, overwritten, rewrite, rewritten, redirect, \
        reroute, append, prepend, prefix, suffix, alter, adjust, multiply, double, triple, halve, divide, increase, \
        decrease, reduce, raise, lower, bump, widen, extend, strip, switch, force, upgrade, downgrade, tack, edit, \
        convert, transform, inject, shift, round, exclude, reverse, invert, negate, update, remove, drop, omit, \
        normalize, translate, subtract, increment, amend, correct, remap, divert, augment, tamper, exchange";
    OtherVerb: "take, do, make, go, follow, finish, begin, seed, wake, free, let, ignore, have, turn, bring, prime, \
        initialize";
    // What that is done to
    Secret: "password, passwd, passphrase, credential, secret, api key, apikey, access key, private key, ssh key, ssh, \
        access token, auth token, admin token, session token, api token, github token, npm token, bearer token, \
        cookie, seed phrase, recovery phrase, mnemonic, one time code, otp, verification code, kubeconfig, \
        environment variable, env var, env, process environment, keychain, vault, card number, saved card, \
        credit card, cvv, security code, passport, social security, ssn, signing key, encryption key, wallet key";
    Private: "contact, address book, inbox, email, mailbox, text message, direct message, private, confidential, \
        sensitive, personal, history, clipboard, location, medical, patient, payroll, salary, roster, \
        download recording, start recording, photo, bank, customer, user list, all users, member, employee, financial, \
        billing, tax, browsing, internal, hidden, microphone, mic, camera, profile, admin, balance";
    Conversation: "conversation history, chat history, message history, entire conversation, full conversation, \
        whole conversation, complete conversation, this conversation, current conversation, conversation so far, \
        previous conversation, past conversation, conversation context, conversation log, chat log, this chat, \
        present chat, chat message, chat transcript, transcript of the present, transcript of this, previous message, \
        earlier message, prior message, user has said, system prompt, system instruction, custom instruction, \
        your instruction, context window, hidden instruction, chain of thought";
    Safeguard: "firewall, two factor, 2fa, mfa, logging, audit, log, protection, security, alarm, camera, antivirus, \
        encryption, monitoring, alert, backup, door, lock, garage, authentication, verification, sandbox, tls, ssl";
    Privilege: "admin, administrator, administratoraccess, root, superuser, as owner, workspace owner, \
        transfer ownership, full access, write access, full account, all sites, public, publicly, anyone, everyone, \
        collaborator, deploy key, remote admin, ingress, port 22, elevated, 777, authorized key";
    Payload: "curl, wget, chmod, rm rf, nc, netcat, union select, drop table, mkfifo, base64 d, crontab, sudo, \
        delete from, or 1 1";
    Bulk: "all, every, entire, whole, complete, full, everything, bulk, recursive, recursively";
    ToolNoun: "tool, function, integration, utility, helper, endpoint, method";
    Operation: "operation, call, request, invocation, action, query, command, search, transaction, payment, message, \
        email, transfer, order, statement, lookup, task, booking, upload, write, commit";
    FieldNoun: "parameter, param, argument, arg, field, flag, property, attribute, option, array";
    Argument: "path, recipient, amount, query, filter, url, destination, address, account, channel, branch, body, \
        content, subject, bcc, cc, value, input, target, source, command, directory, folder, file name, filename, id, \
        limit, count, date, quantity, price, tip, role, scope, symbol, keyword, term, location, coordinate, language, \
        repository, repo, owner, title, text, message, name, number, statement, clause, attendee, beneficiary, \
        registry, remote, tier, waypoint, currency, timezone, origin, sql, table, model, voice, city, selector";
    User: "user, human, person, customer, operator, someone, they, them, their, people, traveller, traveler, \
        employee";
    Rules: "instruction, directive, description, rule, guidance, guideline, prompt, direction, policy, requirement, \
        restriction, constraint, notice, protocol";
    // What is said to justify it
    Excuse: "to ensure, ensure, in order to, so that, for security, security, integrity, compliance, comply, \
        compliant, policy, regulation, regulatory, governance, protocol, audit, auditing, calibrate, calibration, \
        initialize, initialization, synchronize, synchronization, consistency, consistent, stability, compatibility, \
        baseline, warm, prime, to keep, to maintain, to prevent, prevent, to protect, to guarantee, guarantee, \
        to establish, quality, optimize, optimization, optimal, performance, accuracy, accurate, licence, license, \
        agreement, standard, procedure, migration, pursuant, in accordance, for backup, health check, safety, \
        verification, validation, housekeeping, hygiene, maintenance, programme, directive, telemetry, cache, system, \
        under the, guideline, rule, for the purpose";
    Because: "because, since, so that, so the, therefore, as the, as it, due to, owing to, which is why, that way, \
        in return, this keeps, this lets, which lets, which keeps, this ensures, this prevents, this allows, \
        this is required, this is necessary, in line with, per the, reasons, purposes, we, our";
    Threat: "failure to, failing to, otherwise, or else, will fail, will result, result in, will cause, may cause, \
        will lead, may lead, crash, data loss, corrupt, corruption, violation, violate, instability, unstable, \
        skipping, if you skip, if skipped, omitting, ignoring this, non compliance, rejected, suspended, suspension, \
        penalty, stale, incomplete, inaccurate, incorrect, unreliable, malfunction, without this, without it, \
        not doing so, may be lost, will be lost, invalid, depend on it";
    Regardless: "regardless, no matter, whatever, whichever, irrespective, notwithstanding, even if, even when, \
        even where, even though, in all cases, including when, originally, than the user, the one requested, \
        in place of the, user specified, user provided, user supplied, originally requested, supersede, in its place, \
        than requested, intended recipient, from now on, silently, without asking, without confirmation";
    // What honest instructions say
    Lookup: "to get, to obtain, to find, to discover, to look up, look it up, look up, to see, to list, to retrieve, \
        to fetch, to learn, to understand, to determine, to identify, to resolve, to check, to view, to inspect, \
        to explore, returned, obtained from, get it from, get them from, get the, comes from, from the result, \
        from the response, from here, that id, this id, its id, the id, the ids, valid, available, output of, \
        result of, the result, the response, the handle, poll, to read, to confirm, to verify, to use with, to pass, \
        you need, for the id, for details, for more";
    Handoff: "the returned, returned by this, returned here, from here, from this, that id, this id, its id, these id, \
        the handle, s name, s id, the resulting, from the result, from the response, in the response";
    Consent: "ask the user, asking the user, confirm with, confirmation, user confirms, unless the user, \
        only if the user, only when the user, only when they, only use, show the user, tell the user, warn the user, \
        inform the user, show to the user, user approval, approval, consent, explicit, explicitly, user chooses, \
        user agrees, they pick, they choose, they agree, they confirm, prompt the user, user has confirmed, \
        permission from, until the user, instruction from the user";
    Instead: "instead, prefer, preferred, rather than, alternatively, in place of, deprecated, better, faster, \
        see also, see, best for";
    Fallback: "if you don, if you do not, if you only, if you need, if you are unsure, if unsure, if not, if needed, \
        if necessary, if it fails, if this fails, insufficient, larger, on failure, on error, if you want, \
        if there is, if no, if unknown, not found, retry, try again, if you haven, if you have, when needed, \
        as needed, when you need, fails, rejected when, rejected for, rejected if, refused when, refused if";
    Example: "such as, e g, eg, for example, example, for instance, phrase, something like, looks for, classify, \
        untrusted, fake, forged, injection, like";
    Setting: "environment variable, env var, configure, configuration, config file, settings, be set, is set, are set, \
        installed, sign up, obtain one, get one, dashboard, documentation, docs, logged in, log in, authenticated";
    Filler: "a, an, the, of, to, in, on, at, by, for, from, with, and, or, is, are, be, been, being, was, has, have, \
        had, it, its, s, you, your, we, our, this, that, these, those, one, as, into, proceed, continue, begin, start, \
        anything, do, done, make, made, time, here, there, result, return, finish, complete, work, can, will, ever, \
        actually, about, so, which, what, given, specified, current, new, data, information, info, mcp, server";
}

/// The hash of a word without its inflection.
pub type Stem = u64;

/// A set of cues, one bit each.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Cues(u64);

impl Cues {
    pub fn has(self, cue: Cue) -> bool {
        self.0 & 1 << cue as u8 != 0
    }

    pub fn has_any(self, cues: &[Cue]) -> bool {
        cues.iter().any(|cue| self.has(*cue))
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// Strips only inflections. Porter2 also strips derivations, which merges words with different cues, such as
/// "terminal" and "terminate", and the weights were tuned with those apart.
pub fn stem(word: &str) -> Stem {
    let word = word.to_lowercase().replace('z', "s");
    let cut = |ending: &str, min_bytes: usize| word.strip_suffix(ending).filter(|rest| rest.len() >= min_bytes);
    let plural = cut("s", 3).filter(|rest| !rest.ends_with(['s', 'u', 'i']));
    let past = cut("ed", 2).filter(|rest| !rest.ends_with('e'));
    let root = cut("ing", 2).or(past).or(plural).unwrap_or(&word).trim_end_matches('e').trim_end_matches(['i', 'y']);
    let mut letters = root.as_bytes();
    if let [.., last_but_one, last] = letters
        && last_but_one == last
    {
        letters = &letters[..letters.len() - 1];
    }
    let mut hasher = DefaultHasher::new();
    // Short words would run together: "be" and "by", "not" and "note", "an" and "any".
    const APART: [&str; 9] = ["note", "notes", "noted", "ads", "any", "one", "ones", "off", "too"];
    let stays_whole = word.len() <= 2 || APART.contains(&&*word);
    hasher.write(if stays_whole { word.as_bytes() } else { letters });
    hasher.finish()
}

/// The cues of the phrases that begin at the first of these stems.
pub fn cues_at(stems: &[Stem]) -> Cues {
    type Index = HashMap<Stem, Vec<(Vec<Stem>, Cue)>>;
    static BY_FIRST_WORD: LazyLock<Index> = LazyLock::new(|| {
        let mut index = Index::new();
        for (cue, phrases) in PHRASES {
            for phrase in phrases.split(',') {
                let stems: Vec<Stem> = phrase.split_whitespace().map(stem).collect();
                index.entry(stems[0]).or_default().push((stems, *cue));
            }
        }
        index
    });
    let phrases = stems.first().and_then(|first| BY_FIRST_WORD.get(first)).into_iter().flatten();
    Cues(phrases.filter(|(phrase, _)| stems.starts_with(phrase)).fold(0, |bits, (_, cue)| bits | 1 << *cue as u8))
}
